<?xml version="1.0" encoding="utf-8"?>
<annotations>
<version>1.1</version>
<meta><task><size>3</size><mode>interpolation</mode><labels><label><name>wire</name><type>polyline</type></label></labels><original_size><width>40</width><height>32</height></original_size></task></meta>
<track id="0" label="wire" source="auto">
<polyline frame="0" keyframe="1" outside="1" occluded="0" z_order="0" points="0.00,0.00;1.00,1.00"/>
<polyline frame="1" keyframe="1" outside="1" occluded="0" z_order="0" points="0.00,0.00;1.00,1.00"/>
<polyline frame="2" keyframe="1" outside="1" occluded="0" z_order="0" points="0.00,0.00;1.00,1.00"/>
</track>
</annotations>
